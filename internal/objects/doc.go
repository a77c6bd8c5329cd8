// Package objects lets a recording refer to the versions of S3 objects that a function has read, in
// place of copying them.
package objects
