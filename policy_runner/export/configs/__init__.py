"""Other tools' config files, turned into the contract."""
