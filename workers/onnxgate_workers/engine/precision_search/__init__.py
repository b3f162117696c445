"""`fit: true`: search for the options and the nodes to keep with which a step passes the gate."""
