# Every setting of run.sh. conf/<corpus>.yaml overrides these, and --config overrides both.
# Paths are relative to the recipe's root.

# Stage 0: where a public corpus comes from.
download_url: ""  # of a zip archive; {commit} is filled in
commit: ""

# Stage 1: the protocol.
layout: asc  # or fsdd, an4 or folder
pattern: ""  # how a folder's files are named, as in "{speaker}_{phrase}_{take}"
table: ""  # or its table of path, speaker and text, relative to it, if that is not found
skip_bad: false  # go on without unusable recordings, and list them
lexicon: ""  # without one, each word gets a whole-word model
word_states: 10  # of such a model
word_loop: false  # an utterance has any number of words, and not just one
credit: ""  # opens the report
sample_rate: 8000  # noise is added at this rate; keep it equal to that of the front ends
conditions:  # enrolment and training are always clean
  clean: {}
  noisy: {snr: 15}  # white noise; add `noise: FILE`, relative to the corpus, for a recording
further_conditions: {}  # the same, for the default recogniser and verifier alone
background: held_out  # the speakers whose number divides by 3, who then do not enrol; or shipped
# Fold k tests the speakers whose number is k modulo 3, or in FSDD speaker k. [] skips recognition.
folds: [0, 1, 2]
recognition_systems: [default, paper]
training_takes: 1-5  # of the recogniser, and of a held-out background
adaptation_take: 1
adaptation_words: [0, 5, 10, 40]  # the first so many, in alphabetical order
further_adaptation_words: [1, 2]  # the same, for the default recogniser alone
recognition_takes: 2-5
enrolment_takes: 1-3
verification_takes: 4-5

# Stage 2
default_mfcc_config: conf/mfcc_c0.conf
mfcc_config: conf/mfcc.conf  # of the paper's recogniser
lpcc_config: conf/lpcc.conf

# Stage 4
default_leaves: 600
default_gaussians: 2500
leaves: 600  # of the paper's recogniser
gaussians: 0  # one a state, as published

# Stage 5, for the paper's recogniser
mllr_forms: [full, diag]
mllr_prior_frames: 500  # our addition; 0 is MLLR as published

# Stage 7; [] skips verification
verification_methods: [kmeans, level_building, level_building_dtw, energy_weighted, default]
