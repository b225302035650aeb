# A small synthetic corpus that local/make_demo.py generates, in the layout of ASC.
lexicon: local/demo_lexicon.txt
credit: >-
  This speech is SYNTHETIC: the figures show that the recipe works, and nothing about accuracy.
  For real speech, run ./run.sh --corpus asc
folds: [0]
adaptation_words: [0, 4, 8]
leaves: 80
further_adaptation_words: [1]
default_leaves: 80
default_gaussians: 200
