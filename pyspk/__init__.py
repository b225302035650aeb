"""Speaker adaptation and passphrase verification from very little speech."""
