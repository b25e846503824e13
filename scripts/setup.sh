# Sourced by the other scripts. Installs this checkout with the extras $1 in the virtual environment $VENV (default: .venv).
install_checkout() {
  cd "$(dirname "${BASH_SOURCE[0]}")/.."
  local venv="${VENV:-.venv}"
  [ -d "$venv" ] || python3 -m venv "$venv"
  source "$venv/bin/activate"
  pip install --quiet --editable ".${1:-}"
}
