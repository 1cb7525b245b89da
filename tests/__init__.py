"""A regular package, because gmqtt installs one named `tests` that would otherwise win."""
