"""The service process: journal writing, control requests, settings changes and exports."""
