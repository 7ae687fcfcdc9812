"""Files and graph structure. What an op means is for the mappers to say."""
