"""Sites: protected zones, their files, and their geometry."""
