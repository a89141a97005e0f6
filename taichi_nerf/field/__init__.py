"""The radiance field: encodings and networks, with their backward passes."""
