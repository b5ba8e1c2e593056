// The Arduino IDE needs this file to open the folder as a sketch. The program is in firmware.c.
