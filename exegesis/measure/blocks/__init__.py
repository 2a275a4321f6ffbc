"""Basic blocks of compiled code, measured as snippets whose memory is mapped on demand."""
