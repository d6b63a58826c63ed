# The chart installs with no values.
{}
