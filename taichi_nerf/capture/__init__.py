"""Files and arrays become one `Capture` record. Nothing here needs Taichi."""
