package jetstore

import "time"

// Age makes the settings that await removal older, since tests cannot wait out [retention].
func (s *Store) Age(by time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, r := range s.retired {
		s.retired[key] = retirement{r.before, r.since.Add(-by)}
	}
}
