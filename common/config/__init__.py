"""The files that users write to configure a project."""
