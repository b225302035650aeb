# Your own recordings. Stage 1 says how it finds and splits them.
layout: folder
background: shipped
