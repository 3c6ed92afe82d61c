package gennode

import "math/rand/v2"

func chance(r *rand.Rand, percent int) bool { return r.IntN(100) < percent }

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// sometimes returns one of the choices in percent of the calls, and otherwise the zero value.
func sometimes[T any](r *rand.Rand, percent int, choices ...T) (choice T) {
	if chance(r, percent) {
		choice = oneOf(r, choices...)
	}
	return choice
}

// fitting returns true most of the time if a server needs a setting, and now and
// then if it does not. So most hosts can be reached, and a setting that is
// wrongly inherited or dropped changes the outcome.
func fitting(r *rand.Rand, needed bool) bool {
	if needed {
		return chance(r, 80)
	}
	return chance(r, 12)
}
