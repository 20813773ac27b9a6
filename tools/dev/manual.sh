# shellcheck shell=bash
# What the tests of the manual pages and of completion need.
TEST_PACKAGES+=(man-db groff-base bash-completion zsh)
