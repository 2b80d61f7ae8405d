#!/usr/bin/env bash
# Builds the image, loads it into a kind cluster, installs the chart and tests it.
# Needs docker, kind, kubectl and helm, and the project installed with its test extra.
# The cluster is kept; `kind delete cluster --name fit-extender` removes it.
set -euo pipefail
cd "$(dirname "$0")/.."

# A file of its own, so that no other cluster can be touched.
KUBECONFIG=$(mktemp)
export KUBECONFIG
trap 'rm -f "$KUBECONFIG"' EXIT
tag=kind-$(date +%s)

docker build --tag "fit-extender:$tag" .
kind get clusters | grep -x fit-extender >/dev/null || kind create cluster --config config/kind.yaml --wait 2m
kind get kubeconfig --name fit-extender >"$KUBECONFIG"
kind load docker-image "fit-extender:$tag" --name fit-extender
helm upgrade --install fit-extender config/chart --namespace fit-extender --create-namespace \
  --set-string "image.tag=$tag" --wait --timeout 5m
# With a space in place of =, pytest would take the file for a test path.
python -m pytest -m installed --installed-kubeconfig="$KUBECONFIG" --node-cli=docker "$@"
