"""Volume rendering: from samples to pixels."""
