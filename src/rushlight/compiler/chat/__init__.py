"""From a chat template in Jinja to the table that the core renders."""
