"""The networks. Each takes the camera's uint8 pixels and gives the bundle's outputs."""
