"""Reserved for fleet deployment, which is not built yet."""
