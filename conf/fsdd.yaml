# The Free Spoken Digit Dataset: does verification carry over to speech that it never saw?
# Recognition leaves out one speaker at a time, and needs no lexicon.
download_url: https://github.com/Jakobovski/free-spoken-digit-dataset/archive/{commit}.zip
commit: 26eb9aaf76e81b692f806f9140c2d2777410d7a1
layout: fsdd
credit: "Speech: the Free Spoken Digit Dataset, by its contributors, CC BY-SA 4.0."
folds: [0, 1, 2, 3, 4, 5]
training_takes: 0-9
adaptation_take: 0
adaptation_words: [0, 5, 10]
recognition_takes: 1-9
recognition_systems: [default]
default_gaussians: 200
background: shipped
enrolment_takes: 0-2
verification_takes: 3-9
