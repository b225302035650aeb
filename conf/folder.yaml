# Your own recordings: docs/own-data.md says how they are found and split.
layout: folder
background: shipped
