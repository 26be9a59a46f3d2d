"""Reading and changing files: Read, Edit, Write and NotebookEdit."""
