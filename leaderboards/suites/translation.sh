#!/bin/sh
# The translation board. Each translator has one core, and about the same time on it.
set -e
export OMP_NUM_THREADS=1
for translator in thermalgan pix2pix-noise clr-gan cvae-gan cvae-gan-pp bicyclegan mean-image grey inverted-grey; do
  reidbench translate bench --translator $translator --diversity dinov2 --out leaderboards/records
done
# What four times the training buys.
reidbench translate bench --set g1_steps=15000 --set g2_steps=15000 --diversity dinov2 --out leaderboards/records
rm leaderboards/records/*.samples.png
