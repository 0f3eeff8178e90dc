"""One party's own data. Nothing here touches the network."""
