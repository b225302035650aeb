# AN4: sentences of letters and numbers, with the corpus's own split, dictionary and unigram model.
download_url: https://github.com/cmusphinx/an4/archive/{commit}.zip
commit: b567d132f43304e70a2b2eca6077f22255311812
layout: an4
credit: >-
  Speech: AN4, Carnegie Mellon University. Adaptation is unsupervised, on each test speaker's own
  test utterances, so no words are transcribed for it.
sample_rate: 16000
conditions: {clean: {}}
adaptation_words: [0]
further_adaptation_words: []
recognition_systems: [default]
default_mfcc_config: conf/mfcc_c0_16k.conf
default_leaves: 600
default_gaussians: 5000
verification_methods: []
