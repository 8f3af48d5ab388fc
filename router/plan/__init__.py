"""From a pipeline file to checked steps, and the references in them."""
