"""From the user's code to snippets: annotated assembly, bundles and binaries."""
