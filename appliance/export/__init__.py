"""Writers of audit data: signed bundles, USB drives and Parquet tables."""
