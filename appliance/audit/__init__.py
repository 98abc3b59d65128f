"""Reading, verification and summarization of journals and bundles, independent of rendering."""
