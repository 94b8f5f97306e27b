"""The receiving side: the embedded broker and the demo."""
