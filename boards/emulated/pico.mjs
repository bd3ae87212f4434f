// An emulated Raspberry Pi Pico (rp2040js) whose USB serial port is a TCP port on loopback.
//
//   node pico.mjs --firmware firmware.uf2 --bootrom b1.bin [--flash flash.img] [--cut-after N]
//                 [--until-eof]
//
// Prints "socket://127.0.0.1:PORT" once USB is up; mpremote and pyserial open that URL.
// --flash keeps the flash chip in a file across runs. --cut-after N cuts the power half way
// through the Nth flash erase or program, and exits with status 3.
// --until-eof powers off when standard input ends, so that the board never outlives its owner.
// Time is counted in cycles at 125 MHz, so time.ticks_us() on the board is repeatable.
// An unaligned access exits with status 4.
// Not modelled: the second core, wait states on XIP cache misses, and machine.reset().
import fs from 'node:fs';
import net from 'node:net';
import { parseArgs } from 'node:util';
import { ConsoleLogger, LogLevel, Simulator, USBCDC } from 'rp2040js';

const FLASH_BASE = 0x10000000;
const FLASH_BYTES = 2 << 20;
const CYCLE_NANOS = 8;
const text = { type: 'string' };
const { values: options } = parseArgs({
  options: {
    firmware: text,
    bootrom: text,
    flash: text,
    'cut-after': text,
    'until-eof': { type: 'boolean' },
  },
});

const { rp2040: mcu, clock } = new Simulator();
const { core } = mcu;
mcu.logger = new ConsoleLogger(LogLevel.Error, false);
console.warn = () => {}; // rp2040js warns at each poll of the missing second core's FIFO
mcu.loadBootrom(new Uint32Array(Uint8Array.from(fs.readFileSync(options.bootrom)).buffer));

if (options.flash && fs.existsSync(options.flash)) mcu.flash.set(fs.readFileSync(options.flash));
const uf2 = fs.readFileSync(options.firmware);
for (let at = 0; at < uf2.length; at += 512) {
  const payload = uf2.subarray(at + 32, at + 32 + uf2.readUInt32LE(at + 16));
  mcu.flash.set(payload, uf2.readUInt32LE(at + 12) - FLASH_BASE);
}

function powerOff(status) {
  if (options.flash) fs.writeFileSync(options.flash, mcu.flash.subarray(0, FLASH_BYTES));
  process.exit(status);
}
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => powerOff(0));
if (options['until-eof']) process.stdin.on('end', () => powerOff(0)).resume();

// A Cortex-M0+ faults on an unaligned access, which rp2040js would let through.
for (const [name, mask] of [['readUint16', 1], ['writeUint16', 1], ['readUint32', 3], ['writeUint32', 3]]) {
  const access = mcu[name].bind(mcu);
  mcu[name] = (address, value) => {
    if (address & mask) {
      console.error(`HardFault: ${name} at 0x${address.toString(16)}, pc 0x${core.PC.toString(16)}`);
      powerOff(4);
    }
    return access(address, value);
  };
}

// rp2040js has no flash chip behind its SSI, so the boot ROM's two write routines are done here.
function romFunction(code) {
  let entry = mcu.readUint16(0x14);
  while (mcu.readUint16(entry) !== (code.charCodeAt(0) | (code.charCodeAt(1) << 8))) entry += 4;
  return mcu.readUint16(entry + 2) & ~1;
}
const ERASE = romFunction('RE');
const PROGRAM = romFunction('RP');
let writesLeft = Number(options['cut-after'] ?? Infinity);

function writeFlash(erase) {
  const [offset, second, third] = core.registers;
  const cut = --writesLeft === 0;
  const count = (erase ? second : third) >> (cut ? 1 : 0);
  if (erase) mcu.flash.fill(0xff, offset, offset + count);
  else for (let i = 0; i < count; i++) mcu.flash[offset + i] &= mcu.readUint8(second + i);
  if (cut) powerOff(3);
  core.PC = core.LR & ~1;
}

const cdc = new USBCDC(mcu.usbCtrl);
let client = null;
let toBoard = Buffer.alloc(0);
cdc.onSerialData = (bytes) => client?.write(Buffer.from(bytes));
const server = net.createServer({ noDelay: true }, (socket) => {
  client = socket;
  socket.on('data', (bytes) => (toBoard = Buffer.concat([toBoard, bytes])));
  socket.on('error', () => {});
  socket.on('close', () => client === socket && (client = null));
});
cdc.onDeviceConnected = () =>
  server.listen(0, '127.0.0.1', () => console.log(`socket://127.0.0.1:${server.address().port}`));

function runSlice() {
  let sent = 0;
  while (sent < toBoard.length && !cdc.txFIFO.full) cdc.sendSerialByte(toBoard[sent++]);
  toBoard = toBoard.subarray(sent);

  // A sleeping core skips ahead by a millisecond at most, so an idle board's timeouts run at
  // about the host's pace.
  let sleepLeft = 1e6;
  for (let i = 0; i < 20000; i++) {
    if (core.waiting) {
      if (sleepLeft <= 0) return setTimeout(runSlice, 1);
      const nanos = Math.min(clock.nanosToNextAlarm || sleepLeft, sleepLeft);
      sleepLeft -= nanos;
      clock.tick(nanos);
    } else if (core.PC === ERASE || core.PC === PROGRAM) {
      writeFlash(core.PC === ERASE);
    } else {
      clock.tick(core.executeInstruction() * CYCLE_NANOS);
    }
  }
  setImmediate(runSlice);
}
core.PC = FLASH_BASE;
runSlice();
