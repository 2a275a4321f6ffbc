"""Results for people to read: terminal text and HTML pages."""
