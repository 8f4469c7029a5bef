//go:build race

package direct

// raceDetector keeps calls ordinary. Only those tell it that a read follows a write,
// which a test with both ends in one process relies on.
const raceDetector = true
