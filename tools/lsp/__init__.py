"""Language servers: navigation for the model, and diagnostics after its edits."""
