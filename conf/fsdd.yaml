# The Free Spoken Digit Dataset: does verification carry over to speech that it never saw?
download_url: https://github.com/Jakobovski/free-spoken-digit-dataset/archive/{commit}.zip
commit: 26eb9aaf76e81b692f806f9140c2d2777410d7a1
layout: fsdd
credit: "Speech: the Free Spoken Digit Dataset, by its contributors, CC BY-SA 4.0."
folds: []
background: shipped
enrolment_takes: 0-2
verification_takes: 3-9
