# The Arabic Speech Commands corpus: 30 speakers, 40 words, 10 takes.
download_url: https://github.com/abdulkaderghandoura/arabic-speech-commands-dataset/archive/{commit}.zip
commit: 72f3438212ff6cf8fbe5ae8068361840646429bd
lexicon: local/asc_lexicon.txt
credit: >-
  Speech: Arabic Speech Commands (Ghandoura, Hjabo and Al Dakkak, 2021), CC BY 4.0. Its speakers'
  noise floors differ widely, so the recording channel helps to tell them apart.
further_conditions:
  boiler15: {snr: 15, noise: background_noise/boiler}
  white25: {snr: 25}
  white5: {snr: 5}
