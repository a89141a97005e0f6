"""The fly-through: a controller that needs no window, a frame renderer, and the windows."""
