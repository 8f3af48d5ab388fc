"""The browser workbench: static files, and the routes that only it needs."""
