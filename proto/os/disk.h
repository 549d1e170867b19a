/* folder.h: what a new file owes to its folder: who may use it, and a name that lasts.
 *
 * A file that tells of sessions is its owner's alone, unless its folder is set up for a group: the folder then has the
 * set-group-ID bit, or the mode 0770. The umask has no say. Each call takes the path of the file, not of the folder.
 * Threads: calls wait on disk. */
#ifndef HEAPWIRE_PROTO_OS_FOLDER_H
#define HEAPWIRE_PROTO_OS_FOLDER_H

enum folder_content {
    /* The group may read and write it as it may the folder. What root makes goes to the folder's owner. */
    FOLDER_DATA,
    /* To read it is to be able to change sessions, so only a group that may write to the folder may. */
    FOLDER_SECRET,
};

/* For a file that has just been made with the mode 0600. It stays so where the file system has no modes or groups. */
void folder_set_access(int file, const char *path, enum folder_content content);

/* Makes a file that does not exist, opened to read and write. Returns it, or a negative errno. */
int folder_create_file(const char *path, enum folder_content content);

/* Waits until the disk has the file's name, or its removal. Returns 0 or a negative errno. */
int folder_sync_entry(const char *path);

#endif
