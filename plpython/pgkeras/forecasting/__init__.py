"""Pure logic of forecasts: calendars, windows, the network and its intervals."""
