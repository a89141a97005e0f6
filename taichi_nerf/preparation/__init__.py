"""Photos or video without poses → a COLMAP scene. No Taichi; pipeline.py joins the stages."""
