"""The chat page in real Chromium. This is a package so that its tests can share a browser, a server and a worker."""
