package natsutil

import "regexp"

var clusterName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)

// IsClusterName reports whether name is 1 to 32 letters, digits, dashes and
// underscores, and so suits a subject's token and the name of a stream or a bucket.
func IsClusterName(name string) bool { return clusterName.MatchString(name) }
