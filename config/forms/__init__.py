"""Makes every form do its work once: a token in each form, and the first outcome for each repeat."""
