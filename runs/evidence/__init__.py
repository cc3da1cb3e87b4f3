"""What leaves the server as evidence, and how to check it. Nothing here needs Django or a database."""
