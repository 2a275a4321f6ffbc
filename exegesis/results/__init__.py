"""Records: their fields, and how they are written, read, joined and exported."""
