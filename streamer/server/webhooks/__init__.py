"""Signed messages to the site's own systems, by the Standard Webhooks specification."""
