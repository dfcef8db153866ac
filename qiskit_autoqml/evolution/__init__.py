"""The searches and their run loop. Nothing here knows about quantum circuits."""
