"""The detector process, and the GPU process that it can delegate inference to."""
